<order id="18"><partner>South</partner><amount>4000</amount></order>
